# One sweep on a cluster of its own. Replace IMAGE and STORE, and put study.yaml and its plug-ins
# in the ConfigMap `study`. See docs/clusters.md.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: sweep
  namespace: robustness
spec:
  # The GPU workers scale from zero, so a pack must ask for one. Lower the share as you like.
  entrypoint: robustness run /study/study.yaml --address auto --out STORE --set resources.gpus_per_pack=1
  # A retry gets a new cluster and resumes from the store.
  backoffLimit: 3
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 300
  rayClusterSpec:
    rayVersion: "2.61.0"
    # KubeRay makes a Secret with a random token, and hands it to every Ray container.
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2, idleTimeoutSeconds: 300}
    headGroupSpec:
      serviceType: ClusterIP
      # No pack runs beside the driver.
      rayStartParams: {num-cpus: "0"}
      template:
        metadata:
          annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}
        spec:
          serviceAccountName: robustness
          containers:
            - name: head
              image: IMAGE
              resources:
                requests: {cpu: "2", memory: 8Gi}
                limits: {cpu: "2", memory: 8Gi}
              volumeMounts:
                - {name: study, mountPath: /study, readOnly: true}
          volumes:
            - name: study
              configMap: {name: study}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: robustness
            # Only the head's autoscaler talks to Kubernetes.
            automountServiceAccountToken: false
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: worker
                image: IMAGE
                resources:
                  requests: {cpu: "3", memory: 12Gi, nvidia.com/gpu: "1"}
                  limits: {cpu: "3", memory: 12Gi, nvidia.com/gpu: "1"}
