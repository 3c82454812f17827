"""The differentially private generator. Only the curator reads real rows; the rest sees its noisy answers."""
