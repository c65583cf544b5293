# The workers. Kafka and Redis are yours: an overlay such as ../example says where they are.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - deployment.yaml
  - service.yaml
  - disruption-budget.yaml

# The generated name ends in a hash, so a change of settings rolls the pods.
configMapGenerator:
  - name: confidence-monitor
    files: [monitor.toml]
