# DRW: trees and networks on selected features, reweighted by recent accuracy and diversity.
selection: {information: 50, shap: 30, products: 4}
weighting: {half_life: 0.5, outliers: 0.01}
members:
  xgboost: {trees: 500, depth: 6, rate: 0.03, gamma: 1.7, l2: 75.4, patience: 50}
  lightgbm: {trees: 500, depth: 6, rate: 0.03, l2: 75.4, patience: 50}
  mlp:
    layers: [512, 256, 64]
    dropout: [0.3, 0.2]
    batch_norm: true
    loss: huber
    cosine: true
    rate: 0.001
    batch: 256
    epochs: 30
    patience: 5
    max_steps: 1500
  cnn_lstm_attention:
    lookback: 60
    filters: [128, 256, 512]
    heads: 4
    loss: huber
    cosine: true
    rate: 0.001
    batch: 32
    epochs: 10
    patience: 3
    max_steps: 200
blend: drw
