# All that edgepool needs in a cluster: a namespace for its pods, and a token that can reach nothing else.
#
#   kubectl apply -f deploy/rbac.yaml
#   kubectl -n runners get secret edgepool-token -o go-template='{{.data.token | base64decode}}'
apiVersion: v1
kind: Namespace
metadata:
  name: runners
  labels:
    # Whoever may create pods could otherwise create a privileged one, and own the node.
    pod-security.kubernetes.io/enforce: baseline
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: edgepool
  namespace: runners
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: edgepool
  namespace: runners
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, watch, delete]
  # The harness is called through the pod proxy, where the verb follows the HTTP method: poll, dispatch, stop.
  - apiGroups: [""]
    resources: [pods/proxy]
    verbs: [get, create, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # Only a pod's Events name a Secret that it cannot mount, and some evictions.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # To tell you when maxRuns is more than the quota allows.
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list]
  # For a pool with `storage`, enable the next line: each persistent run has a claim.
  # - { apiGroups: [""], resources: [persistentvolumeclaims], verbs: [create, get, list, delete] }
  # For a pool with `repos`, enable the next line: the connection test reads the claim of repo-cache.yaml.
  # - { apiGroups: [""], resources: [persistentvolumeclaims], resourceNames: [edgepool-repos], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: edgepool
  namespace: runners
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: edgepool
subjects:
  - kind: ServiceAccount
    name: edgepool
    namespace: runners
---
# Kubernetes fills in a token that does not expire. Delete this Secret to revoke it.
apiVersion: v1
kind: Secret
metadata:
  name: edgepool-token
  namespace: runners
  annotations:
    kubernetes.io/service-account.name: edgepool
type: kubernetes.io/service-account-token
