variable "name" {
  description = "Of the cluster, and the start of every other name."
  type        = string
  default     = "tidecast"
}

variable "subnet_ids" {
  description = "Private subnets in at least two zones of one VPC, with a route out."
  type        = list(string)
}

variable "admin_cidrs" {
  description = "Addresses that may reach the Kubernetes API from outside the VPC. With none, it is private."
  type        = list(string)
  default     = []
}

variable "service_accounts" {
  description = "Those that may use the bucket, as NAMESPACE:NAME. Add that of Kubeflow's tasks."
  type        = list(string)
  default     = ["tidecast:tidecast", "tidecast:tidecast-monitor", "tidecast:tidecast-training"]
}

variable "kubernetes_version" {
  type    = string
  default = "1.34"
}

variable "pools" {
  description = "The node pools. One with `gpu` is labelled and tainted as the chart expects."
  type        = map(object({ instance_type = string, min = number, max = number, gpu = bool }))
  default = {
    cpu = { instance_type = "m7i.xlarge", min = 2, max = 6, gpu = false }
    gpu = { instance_type = "g6.xlarge", min = 0, max = 4, gpu = true }
  }
}

variable "database_class" {
  type    = string
  default = "db.t4g.medium"
}
