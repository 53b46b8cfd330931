# Workers for one experiment. Set the image and the name; see docs/team-service.md.
apiVersion: batch/v1
kind: Job
metadata:
  generateName: stackyard-worker-
spec:
  # With no `completions`, the pods share one queue and the Job ends when the budget is spent.
  parallelism: 8
  backoffLimit: 16
  ttlSecondsAfterFinished: 86400
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      # Services named mlflow or stackyard would inject variables that these programs read.
      enableServiceLinks: false
      containers:
        - name: worker
          image: stackyard:0.1.0
          command: [stackyard, worker, churn, --workers=2]
          envFrom:
            - secretRef: { name: stackyard }
          resources:
            requests: { cpu: "2", memory: 4Gi }
            limits: { memory: 4Gi }
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
