{{- if not .Values.storage.existingClaim }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ .Release.Name }}-state
  labels:
    {{- include "castor.labels" . | nindent 4 }}
  annotations:
    # No other daemon can give back this one's part of the models.
    helm.sh/resource-policy: keep
spec:
  accessModes: [{{ gt (int .Values.replicas) 1 | ternary "ReadWriteMany" "ReadWriteOnce" }}]
  {{- with .Values.storage.className }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ .Values.storage.size }}
{{- end }}
