# TAESN: four networks on OHLCV, blended by attention and then stacked.
horizons: [1, 3, 7]
features: [close, candle, volume, volatility, calendar]
weighting: {half_life: null}
members:
  lstm:
    <<: &training
      features: [close, candle, volume.ratio]
      lookback: 30
      dropout: 0.2
      rate: 0.001
      batch: 32
      epochs: 20
      patience: null
      max_steps: 2500
    layers: [50]
  gru: {<<: *training, layers: [50]}
  cnn: {<<: *training, filters: [32, 64], kernel: 3, pool: larger, dense: 64}
  tcn: {<<: *training, filters: 64, kernel: 3, dilations: [1, 2], dense: 64, reads: all}
blend: stack
