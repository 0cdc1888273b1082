# Deploys both flows to your own Prefect server; see docs/production.md.
#   FAIRKEEP_CONFIG=/srv/fairkeep/fairkeep.toml prefect deploy --all
name: fairkeep

# Fairkeep is installed in the worker's environment, so there is no code to fetch.
pull: []

definitions:
  work_pool: &work_pool
    name: fairkeep
    job_variables:
      env:
        FAIRKEEP_CONFIG: "{{ $FAIRKEEP_CONFIG }}"
        DO_NOT_TRACK: "1"
        PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"
        PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS: "false"

# Keep the name `fairkeep`: the nightly flow starts `retrain/fairkeep` by it.
deployments:
  - name: fairkeep
    entrypoint: fairkeep.flows.nightly.nightly
    work_pool: *work_pool
    schedules:
      - cron: "0 2 * * *"
        timezone: UTC
  - name: fairkeep
    entrypoint: fairkeep.flows.retrain.retrain
    work_pool: *work_pool
