"""Jobs as other platforms write them."""

NGC = r"""ngc batch run --name "bert one" --ace west-2 --instance dgxa100.80g.8.norm \
  --image registry.example.com/team/bert:21 \
  --commandline "python run.py --data /data" \
  --datasetid 1234:/data --workspace notes:/notes:RO --result /out \
  --port 8888 --env-var MODE:a:b --priority HIGH --preempt RESUMABLE --total-runtime 1D2H
"""
NGC_SPEC = {
    "name": "bert one",
    "cluster": "west-2",
    "accelerator": {"type": "A100-80GB", "count": 8},
    "image": "registry.example.com/team/bert:21",
    "datasets": [{"name": "1234", "mount": "/data"}],
    "workspaces": [{"name": "notes", "mount": "/notes", "mode": "ro"}],
    "results": "/out",
    "command": "python run.py --data /data",
    "ports": [8888],
    "env": {"MODE": "a:b"},
    "max_runtime": "1d2h",
    "priority": "high",
    "preempt": "resumable",
}
NGC_JSON = {
    "name": "bert one",
    "aceName": "west-2",
    "aceInstance": "dgxa100.80g.8.norm",
    "dockerImageName": "registry.example.com/team/bert:21",
    "command": "python run.py --data /data",
    "datasetMounts": [{"id": 1234, "containerMountPoint": "/data"}],
    "workspaceMounts": [{"id": "notes", "containerMountPoint": "/notes", "mountMode": "RO"}],
    "resultContainerMountPoint": "/out",
    "publishedContainerPorts": [8888],
    "portMappings": [{"containerPort": 8888, "protocol": "HTTPS"}],
    "envs": [{"name": "MODE", "value": "a:b"}],
    "replicaCount": 0,
    "jobPriority": "HIGH",
    "runPolicy": {"preemptClass": "RESUMABLE", "totalRuntimeSeconds": 93600},
    "userLabels": [],
}
FLEXAI = r"""flexai training run tracked --repository-url https://git.example.com/team/lab --dataset tokens \
  --secret WANDB_API_KEY=<KEY_NAME> --env WANDB_PROJECT=<PROJECT> --requirements-path lm/needs.txt \
  -- lm/fit.py \
    --data /input/tokens \
    --output_dir /output-checkpoint \
    --run_name <RUN>
"""
PERIAN = "perian job create --image registry.example.com/team/small-lm:2 --accelerator-type A100\n"
MOSAIC = """\
name: mpt
image: registry.example.com/team/foundry:2
compute:
  cluster: r1z1
  gpus: 16
  gpu_type: a100_80gb
scheduling: {priority: lowest, preemptible: true, max_retries: 2, max_duration: 1.5}
integrations:
  - integration_type: git_repo
    git_repo: team/foundry
    host: git.example.com
    git_branch: v1.10
    pip_install: -e .[gpu]
  - {integration_type: wandb, project: demo}
env_variables: {PYTHON: 3.10, EMPTY: ""}
command: |
  cd foundry/scripts
  composer train.py /mnt/config/parameters.yaml
parameters:
  lr: 3.0e-4
  dropout: 0.10
  language: "no"
  save_folder: ${run_name}/$(date)/END
"""
