"""How stable clusters are when the profiles are drawn again."""
