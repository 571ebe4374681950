# Name a storage class in each. Both must be writable by the server's user, 1500.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: runyard-home, namespace: runyard}
spec:
  accessModes: [ReadWriteMany]  # jobs mount parts of it
  resources: {requests: {storage: 1Ti}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: runyard-keys, namespace: runyard}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 100Gi}}  # also up to four copies of the database, from before upgrades
