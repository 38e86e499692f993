# The programs that only the deployment tests run. `tests/deploy/tools.sh` creates it.
name: canvass-tools
channels:
  - conda-forge
  - nodefaults
dependencies:
  - kubernetes-helm=4.2
  - kubernetes-server=1.34
  - kubernetes-client=1.34
  - etcd=3.4
  - bubblewrap
  - docker-compose=5.5
  - shellcheck=0.11
  - fish=4.6
