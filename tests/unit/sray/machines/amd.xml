<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc2.dtd">
<topology version="2.0">
  <object type="Machine" os_index="0" cpuset="0x00000003" complete_cpuset="0x00000003" nodeset="0x00000001" complete_nodeset="0x00000001" allowed_cpuset="0x00000003" allowed_nodeset="0x00000001">
    <info name="Description" value="Four MI300Xs and a BMC display"/>
    <object type="NUMANode" os_index="0" cpuset="0x00000003" complete_cpuset="0x00000003" nodeset="0x00000001" complete_nodeset="0x00000001"/>
    <object type="PU" os_index="0" cpuset="0x00000001" complete_cpuset="0x00000001" nodeset="0x00000001" complete_nodeset="0x00000001"/>
    <object type="PU" os_index="1" cpuset="0x00000002" complete_cpuset="0x00000002" nodeset="0x00000001" complete_nodeset="0x00000001"/>
    <object type="PCIDev" pci_busid="0000:03:00.0" pci_type="0300 [1a03:2000] [0000:0000] 00"/>
    <object type="PCIDev" pci_busid="0000:1b:00.0" pci_type="1200 [1002:74a1] [0000:0000] 00"/>
    <object type="PCIDev" pci_busid="0000:3d:00.0" pci_type="1200 [1002:74a1] [0000:0000] 00"/>
    <object type="PCIDev" pci_busid="0000:4e:00.0" pci_type="1200 [1002:74a1] [0000:0000] 00"/>
    <object type="PCIDev" pci_busid="0000:5f:00.0" pci_type="1200 [1002:74a1] [0000:0000] 00"/>
  </object>
</topology>
