\getenv password POSTGRES_PASSWORD
ALTER ROLE regretless PASSWORD :'password';
