# Three replicas behind one address. Each follows the bucket by itself, so a new version needs no
# rollout. Set the image, the bucket and the secret with its credentials.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ranker
spec:
  replicas: 3
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: { app: ranker }
  template:
    metadata:
      labels: { app: ranker }
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8501"
    spec:
      # More than the shutdown delay and the drain timeout together.
      terminationGracePeriodSeconds: 35
      containers:
        - name: tenfold
          image: registry.example.com/tenfold:0.1.0
          args:
            - --file_system_poll_wait_seconds=30
            # Time for the service to stop sending new connections here.
            - --shutdown_delay_seconds=5
            # A service balances connections, so gRPC clients must make new ones to find new replicas.
            - --grpc_channel_arguments=grpc.max_connection_age_ms=60000
          env:
            - { name: MODEL_NAME, value: ranker }
            - { name: MODEL_BASE_PATH, value: "s3://my-bucket/models" }
          envFrom:
            - secretRef: { name: bucket-credentials }
          ports:
            - { name: grpc, containerPort: 8500 }
            - { name: http, containerPort: 8501 }
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
          livenessProbe:
            httpGet: { path: /healthz, port: http }
          resources:
            requests: { cpu: "2", memory: 2Gi }
            limits: { cpu: "2", memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            runAsNonRoot: true
          volumeMounts:
            # For the server's copies of the versions.
            - { name: copies, mountPath: /tmp }
      volumes:
        - { name: copies, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: ranker
spec:
  selector: { app: ranker }
  ports:
    - { name: grpc, port: 8500, targetPort: grpc, appProtocol: kubernetes.io/h2c }
    - { name: http, port: 8501, targetPort: http }
