# tidecast train sample:nasdaq --spec examples/own_model.yaml
name: own-model
plugins: [catboost_member.py, channel_feature.py]
features: [close, returns, volatility, calendar, channel]
members:
  catboost: {trees: 60, depth: 4}
  ridge:
