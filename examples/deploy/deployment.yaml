# Two nodes that run the image's crontab. Each tick of a job runs on one of them.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: dblock-cron
spec:
  replicas: 2
  selector:
    matchLabels: { app: dblock-cron }
  template:
    metadata:
      labels: { app: dblock-cron }
    spec:
      # dblock gives running jobs --shutdown-timeout, and needs five seconds more to stop them.
      terminationGracePeriodSeconds: 45
      containers:
        - name: cron
          image: registry.example.com/dblock-jobs:1
          args: [cron, --dsn-file, /etc/dblock/secret/dsn, --listen, ":9480", --log-format, json, --shutdown-timeout, 30s, /etc/dblock/crontab]
          ports:
            - { name: metrics, containerPort: 9480 }
          # /healthz fails while the database is away. A restart would not mend that, so it is no liveness probe.
          readinessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 6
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
