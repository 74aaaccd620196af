# kubectl apply -f infra/kuberay-job.yaml: needs KubeRay 1.6 or later, the image of infra/Dockerfile on every node
# or in a registry, and a ReadWriteMany volume claim named qdist-shared.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: qdist-generate
spec:
  entrypoint: python launch/gen_data.py heisenberg-100-large --out /shared/h100-large
  shutdownAfterJobFinishes: true
  backoffLimit: 3  # a repeated job resumes
  submitterPodTemplate:
    spec:
      restartPolicy: Never
      containers:
        - {name: submitter, image: "qdist:latest", imagePullPolicy: IfNotPresent}
  rayClusterSpec:
    rayVersion: "2.61.0"  # that of the image; the operator wants it before it makes a token
    authOptions: {mode: token}
    headGroupSpec:
      rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}
      template: &pod
        spec:
          containers:
            - name: ray
              image: qdist:latest
              imagePullPolicy: IfNotPresent
              resources:
                requests: {cpu: "8", memory: 16Gi}
                limits: {cpu: "8", memory: 16Gi}
              volumeMounts:
                - {name: shared, mountPath: /shared}
          volumes:
            - name: shared
              persistentVolumeClaim: {claimName: qdist-shared}
    workerGroupSpecs:
      - groupName: simulators
        replicas: 4
        minReplicas: 4
        maxReplicas: 4
        rayStartParams: {}
        template: *pod
