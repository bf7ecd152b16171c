# A Tidecast spec. Train it with: tidecast train --spec THIS_FILE
# Each value below, apart from the first three, is the default. Unknown keys are rejected.

name: my-model
source: sample:nasdaq # or a file, a glob, s3://…, binance:ETH/USDT, yahoo:AAPL, lake:NAME
horizons: [1, 5] # bars ahead

# reading: {interval: 1h, since: 2022-01-01}
# follow: lake:my-model # the series to forecast live; a lake, exchange or Yahoo source is followed by default

members: [ridge, xgboost, mlp] # with settings: [ridge, {xgboost: {depth: 6}}]
blend: drw # or mean, attention, stack
ranges: volatility # the model of the prediction intervals; or garch, arima_garch, tft

# columns: [funding_rate] # your own columns are ignored unless they are listed here
# outside: # exogenous series, each with its publication delay
#   - {name: sentiment, source: fear_greed.csv, delay: 1d}

folds: {count: 5, start: 0.5} # walk forward over the newer half
costs: {fee: 0.001, slippage: 0.0, delay: 0} # per entry or exit; the delay is in bars

promotion: auto # or shadow, manual
monitoring:
  drift_sigma: 2.0 # retrain above this; null disables a rule
  min_sharpe: 1.5 # retrain below this
  sharpe_window: 30d
