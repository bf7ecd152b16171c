apiVersion: v2
name: tidecast
description: Crypto price forecasts with calibrated ranges, kept fresh by drift monitors
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
