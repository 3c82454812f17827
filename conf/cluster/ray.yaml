# A Ray cluster on AWS, with CPU workers for tasks and GPU workers for training. Both scale from zero.
# Fill in the region, the subnet, the instance profiles and your registry, then:
#
#   ray up conf/cluster/ray.yaml
#   ray rsync-up conf/cluster/ray.yaml study.yaml /work/study.yaml
#   ray exec conf/cluster/ray.yaml 'cohortsmith run /work/study.yaml --out s3://bucket/run --ray auto --gpus 4'
cluster_name: cohortsmith
max_workers: 20
idle_timeout_minutes: 5

provider:
  type: aws
  region: ca-central-1
  use_internal_ips: true
  cache_stopped_nodes: false  # A stopped node would keep its disk, and what spilled to it.

auth:
  ssh_user: ubuntu

docker:
  image: registry.example.org/cohortsmith:cpu
  container_name: cohortsmith

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # Its cores are for the driver: the embedded Spark engine runs here.
    node_config: &node
      InstanceType: m7i.4xlarge
      ImageId: ami-00000000  # A current image with Docker, and NVIDIA's driver for GPUs. Ray's default is Ubuntu 18.04.
      SubnetIds: [subnet-00000000]
      IamInstanceProfile: {Name: cohortsmith-head}
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 300, Encrypted: true}}
  cpu:
    min_workers: 0
    max_workers: 16
    resources: {CPU: 16}
    node_config:
      <<: *node
      IamInstanceProfile: {Name: cohortsmith-worker}
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 8, GPU: 1}
    docker:
      worker_image: registry.example.org/cohortsmith:gpu
    node_config:
      <<: *node
      InstanceType: g6.2xlarge
      IamInstanceProfile: {Name: cohortsmith-worker}

# The images hold everything.
cluster_synced_files: []
setup_commands: []
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - >-
    python /opt/jobs/ray_node.py --node-ip-address=$(hostname -i) --head --port=6379
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - python /opt/jobs/ray_node.py --node-ip-address=$(hostname -i) --address=$RAY_HEAD_IP:6379
