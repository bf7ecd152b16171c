# One LSTM with attention for each empirical mode, with their outputs summed.
features: [modes, volatility, calendar]
decompose: {method: emd, window: 512, modes: 5}
weighting: {half_life: null}
members:
  lstm_attention:
    features: [modes]
    lookback: 24
    layers: [64, 32]
    heads: 2
    dropout: 0.2
    rate: 0.001
    batch: 32
    epochs: 100
    patience: 10
    max_steps: 1600
blend: mean
