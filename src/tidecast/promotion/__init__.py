"""Which version of a model is its champion: the model's state, the gate, and the operations that change them."""
