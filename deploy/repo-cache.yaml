# The repository cache, for a pool with `repos`: a folder on each node, which the namespace's pods mount by its claim.
# Whoever may create pods in the namespace can read and write that folder. docs/security.md says what that exposes.
apiVersion: v1
kind: PersistentVolume
metadata:
  name: edgepool-repos-runners
spec:
  # Kubernetes requires a size, and does not enforce it for a hostPath.
  capacity:
    storage: 1Gi
  accessModes: [ReadWriteMany]
  persistentVolumeReclaimPolicy: Retain
  claimRef:
    name: edgepool-repos
    namespace: runners
  hostPath:
    path: /var/lib/edgepool/repos-runners
    type: DirectoryOrCreate
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: edgepool-repos
  namespace: runners
spec:
  volumeName: edgepool-repos-runners
  # Without this, the cluster's default class would apply.
  storageClassName: ""
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 1Gi
