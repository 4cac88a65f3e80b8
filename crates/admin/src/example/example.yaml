apiVersion: apps/v1
kind: Deployment
metadata: {name: example}
spec:
  replicas: 2
  selector: {matchLabels: {app: example}}
  template:
    metadata: {labels: {app: example}}
    spec:
      nodeSelector: {kubernetes.io/hostname: NODE}
      automountServiceAccountToken: false
      securityContext: {runAsUser: 65534, runAsGroup: 65534}
      containers:
      - name: web
        image: coracle.local/example:1
        imagePullPolicy: Never
        args: [example-server]
        ports: [{name: http, containerPort: 8080}]
---
apiVersion: v1
kind: Service
metadata: {name: example}
spec:
  selector: {app: example}
  ports: [{name: http, port: 80, targetPort: http}]
