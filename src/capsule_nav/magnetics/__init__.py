"""Field and wrench models, and their inverse."""
