# party or dealer. Which party follows from the key.
role: party

# The text of cluster.ini: --set-file clusterFile=cluster.ini. A change restarts the pods in turn.
clusterFile: ""

# A Secret that you have made, with the role's private key as daemon.key.
keySecret: ""

# As many as this role has addresses in the cluster file.
replicas: 1

image:
  repository: castor
  tag: ""  # by default the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

# Each replica gets a Service of this type, named RELEASE-K.
service:
  type: ClusterIP
  port: 7700
  annotations: {}

# Probes and /metrics, which the replicas' Services do not expose.
metrics:
  port: 9700

# One volume for all replicas. With several, it must be ReadWriteMany and have file locks.
storage:
  existingClaim: ""
  className: ""
  size: 20Gi

# The daemon takes its budget and its threads from the limits.
resources:
  requests:
    cpu: 2
    memory: 8Gi
  limits:
    cpu: 4
    memory: 8Gi

# Needs an image that was built with CUDA.
gpu:
  enabled: false
  runtimeClassName: ""

# How long the jobs in hand get to finish.
drainSeconds: 600

# More of the daemon's flags, as in [--jobs, "8"].
flags: []

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
