# A ceiling that holds even if the token leaks. Leave room above maxRuns for warm pods and for pods being deleted.
# With a quota on cpu or memory, every container must state its own amount.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: edgepool
  namespace: runners
spec:
  hard:
    pods: "200"
