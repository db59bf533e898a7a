# One job on Kubernetes' own timer. Several clusters may have it: each tick runs in one.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: backup
spec:
  schedule: "0 2 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 4
      template:
        spec:
          restartPolicy: OnFailure
          containers:
            - name: backup
              image: registry.example.com/dblock-jobs:1
              args:
                - run
                - --dsn-file=/etc/dblock/secret/dsn
                # These two repeat the schedule and timeZone above.
                - --schedule=0 2 * * *
                - --zone=Etc/UTC
                # A pod that was killed keeps the lock for --ttl. Its successor waits
                # for longer than that, and then runs the tick as its next attempt.
                - --attempts=3
                - --ttl=1m
                - --wait=2m
                - backup
                - --
                - echo
                - the backup goes here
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
