from .edge_classifier import EdgeClassifier as EdgeClassifier
