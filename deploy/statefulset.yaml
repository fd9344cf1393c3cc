apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: gpumem
  labels:
    app.kubernetes.io/name: gpumem
spec:
  # One for each GPU to serve.
  replicas: 1
  serviceName: gpumem-pods
  # The pods share nothing, so one that waits for a GPU must not hold up the others.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: gpumem
      app.kubernetes.io/component: server
  template:
    metadata:
      labels:
        app.kubernetes.io/name: gpumem
        app.kubernetes.io/component: server
    spec:
      # Service links would put GPUMEM_PORT and the like among the variables that configure the server.
      enableServiceLinks: false
      automountServiceAccountToken: false
      # The server drains within 10 s.
      terminationGracePeriodSeconds: 15
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
          effect: NoSchedule
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: gpumem
          image: gpumem
          env:
            - name: GPUMEM_LISTEN
              value: 0.0.0.0:8080
            - name: GPUMEM_BACKEND
              value: cuda
            - name: GPUMEM_LOG_FORMAT
              value: json
            - name: GPUMEM_TOKEN_FILE
              value: /etc/gpumem/tokens
            # Both can occupy host memory, so they must fit in the container's limit. The defaults are sized to the node.
            - name: GPUMEM_MAX_PINNED_MEMORY
              value: 2GiB
            - name: GPUMEM_MAX_MANAGED_MEMORY
              value: 4GiB
          ports:
            - name: http
              containerPort: 8080
          startupProbe:
            httpGet:
              path: /health/ready
              port: http
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet:
              path: /health/ready
              port: http
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 2
          # Slow to give up, since a restart loses every buffer.
          livenessProbe:
            httpGet:
              path: /health/live
              port: http
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests:
              cpu: "2"
              memory: 16Gi
            limits:
              cpu: "4"
              memory: 16Gi
              nvidia.com/gpu: 1
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: tokens
              mountPath: /etc/gpumem
              readOnly: true
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: tokens
          secret:
            secretName: gpumem-tokens
            defaultMode: 0440
            items:
              - key: tokens
                path: tokens
        - name: tmp
          emptyDir:
            sizeLimit: 2Gi
