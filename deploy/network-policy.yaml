# Keeps a run's pod away from other runs, from the cluster's network and from the cloud's metadata service.
# It has an effect only where the cluster's network plugin enforces policies.
# Policies add up: to let runs reach a private address, add a second one and leave this as it is.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: edgepool
  namespace: runners
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/managed-by: edgepool
  policyTypes: [Ingress, Egress]
  ingress:
    # The harness's port. The pod proxy's source address differs from cluster to cluster, so none is named: the harness
    # asks for its pod's own secret.
    - ports:
        - port: 8080
  egress:
    # DNS, to any address, as a node-local cache has a link-local one.
    - ports:
        - { port: 53, protocol: UDP }
        - { port: 53, protocol: TCP }
    # The internet.
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
        - ipBlock:
            cidr: 2000::/3
