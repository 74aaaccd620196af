# ray up infra/ray-cluster.yaml: machines of your own, each with the image of infra/Dockerfile and /shared mounted.
cluster_name: qdist
provider:
  type: local
  head_ip: node-1
  worker_ips: [node-2]
auth:
  ssh_user: qdist
docker:
  image: qdist:latest
  container_name: qdist
  pull_before_run: false
  run_options: ["--volume=/shared:/shared", "--shm-size=8g"]
min_workers: 1
max_workers: 1
setup_commands: []
head_setup_commands: []
worker_setup_commands: []
# Every node needs the same token, from `ray get-auth-token --generate`.
file_mounts:
  ~/.ray/auth_token: ~/.ray/auth_token
head_start_ray_commands:
  - ray start --head --port=6379 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
