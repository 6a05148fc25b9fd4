; What was simplified in the meaning of Unsqueeze.
; `unsat` shows: (O = O) = true and 0 + 1 = 1 and 1 + 1 = 2 and 0*O = 0 and 1*2 = 2 and 1*O = O and O*1 = O and i0*1 = i0 and 0 + i0 = i0 and i0 + 0 = i0 and wrap(1) = 1 and wrap(2) = 2
(set-logic ALL)
(declare-fun n1 () Int)
(assert (>= n1 1))
(assert (<= n1 9223372036854775807))
(declare-fun i1 () Int)
(assert (and (<= 0 i1) (< i1 n1)))
(assert (not (and (and (and (= (= n1 n1) true) (and (= (+ 1 0) 1) (= (+ 1 1) 2))) (and (= (* 0 n1) 0) (and (= (* 1 2) 2) (= (* 1 n1) n1)))) (and (and (= (* n1 1) n1) (and (= (* i1 1) i1) (= (+ 0 i1) i1))) (and (= (+ i1 0) i1) (and (= (ite (and (<= (- 9223372036854775808) 1) (<= 1 9223372036854775807)) 1 (+ (- 9223372036854775808) (mod (- 1 (- 9223372036854775808)) 18446744073709551616))) 1) (= (ite (and (<= (- 9223372036854775808) 2) (<= 2 9223372036854775807)) 2 (+ (- 9223372036854775808) (mod (- 2 (- 9223372036854775808)) 18446744073709551616))) 2)))))))
(check-sat)
