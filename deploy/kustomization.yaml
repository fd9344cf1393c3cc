# The Secret `gpumem-tokens` is made by hand, and check-job.yaml is applied by itself. See docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: gpumem
resources:
  - namespace.yaml
  - services.yaml
  - statefulset.yaml
images:
  - name: gpumem
    newName: gpumem
    newTag: 0.1.0
