# A monthly job that takes a study from the catalog to a release. docs/cluster.md says how to deploy it.
bundle:
  name: cohortsmith

variables:
  study:
    description: The study file, such as /Volumes/health/studies/files/study.yaml.
  out:
    description: The run folder, on an object store that only the data's custodians can read.
  spark_version:
    description: A Databricks Runtime with Spark 4.2 and Python 3.14. `databricks clusters spark-versions` lists them.
  gpu_spark_version:
    description: The same runtime's ML edition for GPUs.
  instance_profile:
    description: The ARN of an instance profile that can read the sources and write the run folder.
  secret_scope:
    description: A secret scope whose `ray-token` is a random string, by which Ray's nodes know each other.
    default: cohortsmith
  ray:
    description: '`spark` starts Ray on the job''s own nodes. host:port joins a Ray cluster that the driver is a node of.'
    default: spark

artifacts:
  wheel:
    type: whl
    build: jobs/databricks_wheel dist
    path: .

resources:
  jobs:
    synthesize:
      name: cohortsmith
      max_concurrent_runs: 1
      schedule:
        quartz_cron_expression: 0 0 2 1 * ?
        timezone_id: UTC
        pause_status: PAUSED
      job_clusters:
        - job_cluster_key: cpu
          new_cluster: &cluster
            spark_version: ${var.spark_version}
            node_type_id: m6id.4xlarge
            num_workers: 4
            data_security_mode: SINGLE_USER
            spark_env_vars: {RAY_AUTH_TOKEN: "{{secrets/${var.secret_scope}/ray-token}}"}
            aws_attributes: {instance_profile_arn: "${var.instance_profile}"}
        - job_cluster_key: gpu
          new_cluster:
            <<: *cluster
            spark_version: ${var.gpu_spark_version}
            node_type_id: g5.2xlarge
            num_workers: 2
            spark_conf: {spark.task.resource.gpu.amount: "0"}  # Leaves the GPUs to Ray.
      tasks:
        - task_key: prepare
          job_cluster_key: cpu
          libraries: &libraries
            - whl: ./dist/*.whl
            - pypi: {package: "ray[train]==2.61.0"}
            - pypi: {package: s3fs}
          spark_python_task:
            python_file: jobs/databricks_job.py
            parameters: [prepare, "${var.study}", "--out=${var.out}"]
        - task_key: train
          depends_on: [{task_key: prepare}]
          job_cluster_key: gpu
          libraries: *libraries
          max_retries: 1
          spark_python_task:
            python_file: jobs/databricks_job.py
            parameters:
              [train, "${var.study}", "--out=${var.out}", "--ray=${var.ray}", --ray-nodes=2, --node-gpus=1, --gpus=2]
        - task_key: generate
          depends_on: [{task_key: train}]
          job_cluster_key: cpu
          libraries: *libraries
          spark_python_task:
            python_file: jobs/databricks_job.py
            parameters: [generate, "${var.study}", "--out=${var.out}", "--ray=${var.ray}", --ray-nodes=4]
        - task_key: evaluate
          depends_on: [{task_key: generate}]
          job_cluster_key: cpu
          libraries: *libraries
          spark_python_task:
            python_file: jobs/databricks_job.py
            parameters: [evaluate, "${var.study}", "--out=${var.out}", "--ray=${var.ray}", --ray-nodes=4]
        - task_key: release
          depends_on: [{task_key: evaluate}]
          job_cluster_key: cpu
          libraries: *libraries
          spark_python_task:
            python_file: jobs/databricks_job.py
            parameters: [release, "${var.study}", "--out=${var.out}"]
