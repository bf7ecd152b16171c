# A new image may bring a newer MLflow, which refuses the tables of an older one. The address stays off the command line.
python -c 'import os, mlflow.db; mlflow.db.upgrade([os.environ["MLFLOW_BACKEND_STORE_URI"]])'
export MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false
exec mlflow server --host 0.0.0.0 --port 5000 --workers 1
