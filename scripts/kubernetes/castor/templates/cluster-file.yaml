apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-cluster
  labels:
    {{- include "castor.labels" . | nindent 4 }}
data:
  cluster.ini: {{ required "give the cluster file with --set-file clusterFile=cluster.ini" .Values.clusterFile | toJson }}
