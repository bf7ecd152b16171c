# HS-TransTCN: a Transformer and a TCN on the close alone, mixed by a learned gate.
horizons: [1, 2, 3]
features: [close, volatility, calendar]
weighting: {half_life: null}
members:
  hs_transtcn:
    features: [close]
    lookback: 12
    width: 64
    heads: 2
    kernel: 3
    dilations: [1, 2, 4, 8]
    gate: shared
    rate: 0.001
    batch: 32
    epochs: 100
    patience: 10
    max_steps: 5000
blend: mean
