# What raycluster.yaml and rayjob.yaml both need. See docs/clusters.md.
apiVersion: v1
kind: Namespace
metadata:
  name: robustness
---
# Give this account access to the bucket.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: robustness
  namespace: robustness
---
# Ray's metrics and health checks take no token, so other namespaces are kept out.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: robustness
  namespace: robustness
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
    # The operator asks the Jobs API how a RayJob is doing.
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kuberay}
      ports:
        - {protocol: TCP, port: 8265}
