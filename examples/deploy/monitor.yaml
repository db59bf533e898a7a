# Serves the metrics for alerts.yml. It reads only the database, so it reports even when every node is dead.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: dblock-monitor
spec:
  selector:
    matchLabels: { app: dblock-monitor }
  template:
    metadata:
      labels: { app: dblock-monitor }
      # Or have Prometheus find the port by your own means, such as a PodMonitor.
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9481" }
    spec:
      containers:
        - name: monitor
          image: registry.example.com/dblock-jobs:1
          args: [jobs, --dsn-file, /etc/dblock/secret/dsn, --listen, ":9481"]
          ports:
            - { name: metrics, containerPort: 9481 }
          # Unlike a variable or a subPath, a mounted folder follows the secret when it is rotated.
          volumeMounts:
            - { name: secret, mountPath: /etc/dblock/secret, readOnly: true }
          resources:
            requests: { cpu: 50m, memory: 64Mi }
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
      volumes:
        - name: secret
          secret: { secretName: dblock }
