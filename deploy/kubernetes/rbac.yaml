# All that Runyard needs to run jobs in the namespace `runyard`. It can read no Secret.
apiVersion: v1
kind: Namespace
metadata: {name: runyard}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: runyard, namespace: runyard}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: runyard, namespace: runyard}
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [create, get, list, delete]}
  - {apiGroups: [""], resources: [pods, events], verbs: [list]}
  - {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}  # ports and exec
  - {apiGroups: [""], resources: [services, secrets], verbs: [create]}  # their Job's deletion removes them
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get]}  # Test connection
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: runyard, namespace: runyard}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: runyard}
subjects: [{kind: ServiceAccount, name: runyard, namespace: runyard}]
---
# The last two serve only to import instance types, and may be left out.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: runyard-nodes}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: runyard-nodes}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: runyard-nodes}
subjects: [{kind: ServiceAccount, name: runyard, namespace: runyard}]
