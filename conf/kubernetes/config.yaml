# What deployment.yaml and cronjob.yaml share. Make the secret first:
#   kubectl create secret generic agent --from-file=db-password --from-file=acme-key
apiVersion: v1
kind: ConfigMap
metadata:
  name: agent
data:
  agent.toml: |
    [defaults]
    database = "postgresql://etl@db/warehouse"
    database_password = "${file:/run/secrets/agent/db-password}"

    [jobs.orders]
    folder = "/data/orders"
    pattern = "orders_{date:%Y%m%d}*.csv"
    table = "orders"
    archive = "/data/archive/{date:%Y/%m}"

    [jobs.orders.pull]
    url = "sftp://acme@files.example.com/outbound"
    key_file = "/run/secrets/agent/acme-key"
    # host_key = "SHA256:..."    `agent check` shows it. Confirm it with the vendor.
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: agent
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 20Gi
