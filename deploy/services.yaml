# Any ready pod: for scenarios and experiments, which keep no state.
apiVersion: v1
kind: Service
metadata:
  name: gpumem
  labels:
    app.kubernetes.io/name: gpumem
spec:
  selector:
    app.kubernetes.io/name: gpumem
    app.kubernetes.io/component: server
  ports:
    - name: http
      port: 8080
      targetPort: http
---
# One name a pod, as in gpumem-0.gpumem-pods: for buffers, symbols and jobs.
apiVersion: v1
kind: Service
metadata:
  name: gpumem-pods
  labels:
    app.kubernetes.io/name: gpumem
spec:
  clusterIP: None
  # A pod that is not ready keeps its name, so its clients get its own answer and not a DNS failure.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: gpumem
    app.kubernetes.io/component: server
  ports:
    - name: http
      port: 8080
      targetPort: http
