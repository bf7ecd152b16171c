output "helm_values" {
  description = "For `helm install --values`."
  value = yamlencode({
    s3             = { bucket = aws_s3_bucket.data.bucket, region = aws_s3_bucket.data.region }
    postgres       = { existingSecret = "tidecast-databases" }
    serviceAccount = { annotations = { "eks.amazonaws.com/role-arn" = aws_iam_role.pod["pods"].arn } }
  })
}

output "databases" {
  description = "For `kubectl create secret generic tidecast-databases --from-env-file`."
  sensitive   = true
  value = join("", [
    for key, database in { TIDECAST_LEDGER = "ledger", TIDECAST_STUDIES = "studies", MLFLOW_BACKEND_STORE_URI = "mlflow" } :
    "${key}=postgresql+psycopg://tidecast:${random_password.database.result}@${aws_db_instance.this.endpoint}/${database}?sslmode=require\n"
  ])
}

output "autoscaler_role_arn" {
  value = aws_iam_role.pod["autoscaler"].arn
}
