from regretless.cli.main import main

main()
