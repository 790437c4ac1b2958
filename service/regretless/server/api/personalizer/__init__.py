"""Azure Personalizer's protocol, translated to and from a ranker's own verbs."""
