# Copy this folder, and change the namespace, the image and monitor.toml.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

namespace: confidence-monitor

resources:
  - ../base

components:
  - ../prometheus-operator

images:
  - name: confidence-monitor
    newName: registry.example.com/confidence-monitor

configMapGenerator:
  - name: confidence-monitor
    behavior: replace
    files: [monitor.toml]
