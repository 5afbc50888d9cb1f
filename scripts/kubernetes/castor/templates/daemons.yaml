{{- $resources := deepCopy .Values.resources }}
{{- if .Values.gpu.enabled }}
{{- $resources = merge $resources (dict "limits" (dict "nvidia.com/gpu" 1)) }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}
  labels:
    {{- include "castor.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ .Release.Name }}-metrics
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "castor.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "castor.labels" . | nindent 8 }}
      annotations:
        checksum/cluster-file: {{ sha256sum .Values.clusterFile | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ .Values.drainSeconds }}
      {{- if and .Values.gpu.enabled .Values.gpu.runtimeClassName }}
      runtimeClassName: {{ quote .Values.gpu.runtimeClassName }}
      {{- end }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        # A Secret's files are root's and open to the group, and castor takes only a private key.
        - name: key
          {{- include "castor.container" . | nindent 10 }}
          command: [install, -m, "600", /run/secret/daemon.key, /run/castor/daemon.key]
          resources:
            limits: {cpu: 100m, memory: 32Mi}
          volumeMounts:
            - {name: secret, mountPath: /run/secret, readOnly: true}
            - {name: key, mountPath: /run/castor}
      containers:
        - name: {{ .Values.role }}
          {{- include "castor.container" . | nindent 10 }}
          args:
            - {{ .Values.role }}
            - --cluster=/etc/castor/cluster.ini
            - --key=/run/castor/daemon.key
            - --state=/var/lib/castor/state
            - --listen=[::]:{{ .Values.service.port }}
            - --metrics=[::]:{{ .Values.metrics.port }}
            - --replica=$(REPLICA)
            - --device={{ .Values.gpu.enabled | ternary "cuda" "cpu" }}
            {{- range .Values.flags }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: REPLICA
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['apps.kubernetes.io/pod-index']
            - name: CASTOR_THREADS
              valueFrom:
                resourceFieldRef:
                  resource: limits.cpu
          ports:
            - {name: castor, containerPort: {{ .Values.service.port }}}
            - {name: metrics, containerPort: {{ .Values.metrics.port }}}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources: {{ toJson $resources }}
          volumeMounts:
            - {name: cluster, mountPath: /etc/castor, readOnly: true}
            - {name: key, mountPath: /run/castor, readOnly: true}
            - {name: state, mountPath: /var/lib/castor}
      volumes:
        - name: cluster
          configMap:
            name: {{ .Release.Name }}-cluster
        - name: secret
          secret:
            secretName: {{ required "name the Secret that holds daemon.key with --set keySecret=NAME" .Values.keySecret | quote }}
            defaultMode: 0440
        - name: key
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
        - name: state
          persistentVolumeClaim:
            claimName: {{ .Values.storage.existingClaim | default (printf "%s-state" .Release.Name) | quote }}
