<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc2.dtd">
<topology version="2.0">
  <object type="Machine" os_index="0" cpuset="0x00000003" complete_cpuset="0x00000003" nodeset="0x00000001" complete_nodeset="0x00000001" allowed_cpuset="0x00000003" allowed_nodeset="0x00000001">
    <info name="Description" value="Four A100s, an NVSwitch, a ConnectX adapter and a BMC display"/>
    <object type="NUMANode" os_index="0" cpuset="0x00000003" complete_cpuset="0x00000003" nodeset="0x00000001" complete_nodeset="0x00000001"/>
    <object type="PU" os_index="0" cpuset="0x00000001" complete_cpuset="0x00000001" nodeset="0x00000001" complete_nodeset="0x00000001"/>
    <object type="PU" os_index="1" cpuset="0x00000002" complete_cpuset="0x00000002" nodeset="0x00000001" complete_nodeset="0x00000001"/>
    <object type="PCIDev" pci_busid="0000:03:00.0" pci_type="0300 [1a03:2000] [0000:0000] 00"/>
    <object type="PCIDev" pci_busid="0000:05:00.0" pci_type="0680 [10de:1af1] [0000:0000] 00"/>
    <object type="PCIDev" pci_busid="0000:0c:00.0" pci_type="0207 [15b3:101b] [0000:0000] 00"/>
    <object type="PCIDev" pci_busid="0000:17:00.0" pci_type="0302 [10de:20b0] [0000:0000] 00"/>
    <object type="PCIDev" pci_busid="0000:31:00.0" pci_type="0302 [10de:20b0] [0000:0000] 00"/>
    <object type="PCIDev" pci_busid="0000:b1:00.0" pci_type="0302 [10de:20b0] [0000:0000] 00"/>
    <object type="PCIDev" pci_busid="0000:ca:00.0" pci_type="0302 [10de:20b0] [0000:0000] 00"/>
  </object>
</topology>
