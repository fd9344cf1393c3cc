# Runs `gpumem check` on one GPU of the node named below: exit 0 is a pass, 1 a failure and 3 inconclusive.
# It is not part of the kustomization. docs/kubernetes.md shows how to set the node and the image.
apiVersion: batch/v1
kind: Job
metadata:
  generateName: gpumem-check-
  namespace: gpumem
  labels:
    app.kubernetes.io/name: gpumem
    app.kubernetes.io/component: check
spec:
  # A retry that passed would hide the failure.
  backoffLimit: 0
  # This includes the wait for a free GPU.
  activeDeadlineSeconds: 600
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      labels:
        app.kubernetes.io/name: gpumem
        app.kubernetes.io/component: check
    spec:
      nodeSelector:
        kubernetes.io/hostname: NODE
      restartPolicy: Never
      enableServiceLinks: false
      automountServiceAccountToken: false
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
          effect: NoSchedule
        # A node under suspicion is usually cordoned.
        - key: node.kubernetes.io/unschedulable
          operator: Exists
          effect: NoSchedule
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: check
          image: gpumem:0.1.0
          args: [check]
          resources:
            requests:
              cpu: "1"
              memory: 4Gi
            limits:
              cpu: "4"
              memory: 4Gi
              nvidia.com/gpu: 1
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: tmp
          emptyDir:
            sizeLimit: 2Gi
