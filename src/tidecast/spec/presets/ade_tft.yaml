# ADE-TFT: a Temporal Fusion Transformer. `tidecast tune --sampler ade --metric mape` is the paper's search.
features: [close, candle, volume, volatility, calendar, extra]
weighting: {half_life: null}
members:
  tft:
    features: [close, candle, volume.ratio, calendar, extra]
    lookback: 12
    width: 8
    heads: 2
    price_loss: {mape: 1, mse: 1, rmse: 1}
    power_transform: true
    rate: 0.003
    batch: 20
    epochs: 100
    patience: 15
    max_steps: 4000
blend: mean
