apiVersion: v1
kind: Namespace
metadata:
  name: gpumem
  labels:
    pod-security.kubernetes.io/enforce: restricted
    # `enforce` looks at pods alone. This reports a bad template when it is applied.
    pod-security.kubernetes.io/warn: restricted
