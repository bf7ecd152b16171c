"""Models of a wide table's target column: many features, no prices, and predictions in batch only.

Other packages use this one only through `tidecast.bundle.kinds`.
"""
